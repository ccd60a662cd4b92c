"""Search, sampling and forced scoring, for one member or an ensemble."""
