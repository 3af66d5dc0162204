"""What a schema allows, as sets of values that can be intersected, negated and tested for emptiness."""
