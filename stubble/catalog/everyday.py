"""English words that people write whatever their subject. The list is model-written."""

# A message with one of these answers the assistant, and seldom brings up a subject of its own.
REPLIES = frozenset({"alright", "ok", "okay", "thank", "thanks", "yeah", "yep", "yes"})

# One form of each is enough, since words are compared by their stems.
EVERYDAY = """
able absolutely accept across actual add additional advice afraid ago agree ahead allow almost alone along already
alright also alternative although always amazing amount another answer anybody anymore anyone anything anyway anywhere
apologize apparently appear apply appreciate approach appropriate area around ask aspect assist assume available aware
away awesome back bad base basic become begin behind believe besides best better beyond big bit bring call cannot care
case cause certain chance change check choice choose clear close come common complete concern confirm consider contain
continue correct could couple course cover create curious current day deal decide definitely depend describe detail
different difficult directly done due earlier early easily easy effective either else enable end enough ensure entire
especially etc even eventually ever every everyone everything exact example excellent except exist expect experience
explain extra fact fair far fast feel figure final find fine finish first five follow forward four free full fully
further general get give given glad go gone good got great guess handle happen happy hard hear hello help hey hi high
hmm hold hope however huge idea ideally immediately important include indeed info information initial instead interested
involve issue item keep kind know known large last late later latest lead least leave left less let level like little
long look lot love low made main make many matter may maybe mean mention might mind minute miss moment month move much
multiple must name near necessary need never new next nice none normal nothing notice number offer often oh old one open
option original otherwise overall part particular past people perfect perhaps person pick piece place plan please plus
point possible potential prefer present pretty previous probably problem proceed process proper provide purpose put
question quick quite rather reach ready real really reason receive recent recommend regarding related relevant remain
remember remove request require rest result right run said say second see seem seen select send sense set several shall
share short show similar simple simply since single situation small someone something sometimes soon sorry sort sound
special specific start stay step still stop stuff suggest suitable support suppose sure take talk tell thing think third
though thought three time today together told tomorrow took top total true try turn two type understand unfortunately
unless upcoming update upon us use user usually various via wait want way week welcome well went whatever whenever
whether whole wish within without wonder work worry worth would wrong yeah year yesterday yet
"""
