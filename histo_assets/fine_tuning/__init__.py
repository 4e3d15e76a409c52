"""An encoder tuned on the study's own organs."""
