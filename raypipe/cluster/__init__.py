"""Everything that imports Ray: start-up, the resource plan, actors, and Ray Train, Data and Tune."""
