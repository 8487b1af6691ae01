"""Deep Dual Relation Modeling for Egocentric Interaction Recognition (Li et al., CVPR 2019)."""
