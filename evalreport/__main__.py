"""python -m evalreport"""

from evalreport.cli.command import main

main(prog_name="evalreport")
