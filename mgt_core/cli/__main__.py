from mgt_core.cli import main

main()
