"""The folder that holds everything computed: steps, leases and the records of runs."""
