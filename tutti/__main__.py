from tutti.orchestrator.cli import main

main()
