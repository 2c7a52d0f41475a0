"""`graphene`, a baseline: place the troublesome tasks first (Grandl et al., OSDI 2016)."""
