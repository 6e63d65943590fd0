from tests.messages.catalogue import GOLDEN, catalogue

GOLDEN.write_text(catalogue())
