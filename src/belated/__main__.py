from belated.cli import main

main()
