"""What a folder holds, to compare before and after."""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def hidden(folder):
    return sorted(folder.rglob(".*"))
