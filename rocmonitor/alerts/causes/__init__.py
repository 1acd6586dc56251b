"""What may have caused a change: features and segments, each weighed and put in a sentence."""
