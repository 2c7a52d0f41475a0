"""How much memory a task should request, going by what earlier tasks used."""
