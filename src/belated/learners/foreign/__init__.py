"""River's and scikit-learn's classifiers as learners, known by their methods alone."""
