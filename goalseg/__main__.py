from goalseg.cli import main

main()
