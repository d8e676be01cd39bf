from scenebench.commands.cli import main

main()
