"""What is built from a sweep's histories: tables, the page, comparisons and MLflow's runs."""
