"""The `stubble` command."""


def main() -> None:
    from stubble.cli import run

    run()


if __name__ == "__main__":
    main()
