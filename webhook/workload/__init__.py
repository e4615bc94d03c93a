"""The four kinds as one view: the JobSet that each is, holds or will become."""
