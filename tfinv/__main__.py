from tfinv.cli import main

main()
