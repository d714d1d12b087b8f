"""Estimators with scikit-learn's conventions. They validate, state a problem, and predict."""
