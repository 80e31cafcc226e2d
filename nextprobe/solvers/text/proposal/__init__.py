"""From a parent to a draft: the brief, whoever answers it, and reading the reply."""
