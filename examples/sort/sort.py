def sort(items):
    """One pass of a bubble sort, which is not enough."""
    for k in range(len(items) - 1):
        if items[k] > items[k + 1]:
            items[k], items[k + 1] = items[k + 1], items[k]
    return items
