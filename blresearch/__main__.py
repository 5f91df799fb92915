from blresearch.cli import main

main()
