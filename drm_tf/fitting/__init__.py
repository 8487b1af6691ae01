"""The modern route: a head fitted in closed form on stored features, without TensorFlow."""
