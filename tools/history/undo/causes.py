"""Why a file cannot be put back, be it the project's or git's. The paths follow each."""

CONFLICTING = "Other changes conflict in"
NOT_KEPT = "No copy was kept of the needed version of"
OUTSIDE = "These paths are not the folder's to change"
