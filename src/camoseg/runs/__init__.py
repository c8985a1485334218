"""What every recipe shares around training: the run's folder, forecast and scores."""
