def check_expected(request, expect):
    pass


def memory_differences(request, expect, values):
    return []
