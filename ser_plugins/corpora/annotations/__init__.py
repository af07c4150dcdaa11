"""Reading back what was labelled in Praat, ELAN, Audacity or Label Studio."""
