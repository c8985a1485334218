from camoseg.cli import main

main()
