"""One module for each family of workloads. Importing a module registers its rows."""
