from cwac_mcp.cli import main

main()
