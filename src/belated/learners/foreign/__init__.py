"""River's and scikit-learn's estimators as learners, known by their methods alone."""
