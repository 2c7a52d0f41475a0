"""`deeprm`: a learned order for jobs that need several resources, which may hold long ones back."""
