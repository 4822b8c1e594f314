from fusedepth.cli import main

main()
