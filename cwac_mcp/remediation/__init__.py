"""`remediate`: computing a patch for a finding, and verifying it in the page."""
