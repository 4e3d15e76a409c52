"""The study's steps as Dagster assets, checks and sensors. The only code that imports Dagster."""
