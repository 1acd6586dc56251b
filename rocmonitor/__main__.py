from rocmonitor.cli import main

main()
