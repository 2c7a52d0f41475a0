"""`spear`: tree search over schedules, with a learned guide (Hu, Tu and Li, ICDCS 2019)."""
