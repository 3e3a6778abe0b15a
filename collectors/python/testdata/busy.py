"""Never stands still. Each function is called from one line, which its name gives."""


def from_9():
    return sum(range(3))


def from_14():
    return from_9()


print(flush=True)
while True:
    from_14()
