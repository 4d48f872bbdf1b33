"""gradnoise timed beside the peers, which are in estimators/sources/peers/."""
