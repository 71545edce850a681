# The registry: one line for each learner. Type checkers read it as imports, and `__init__.py`
# reads it to import each name when it is first used.

from belated.learners.auto import Auto as Auto
from belated.learners.bases.modules import register_network as register_network
from belated.learners.delayed.adadelay import AdaDelay as AdaDelay
from belated.learners.delayed.dogd import DOGD as DOGD
from belated.learners.delayed.dual import Dual as Dual
from belated.learners.delayed.ff import FF as FF
from belated.learners.delayed.granger import Granger as Granger
from belated.learners.delayed.lach import LACH as LACH
from belated.learners.delayed.lach import DEnsemble as DEnsemble
from belated.learners.delayed.lach import LastHint as LastHint
from belated.learners.delayed.self_train import SelfTrain as SelfTrain
from belated.learners.evolving.fesl import FESLC as FESLC
from belated.learners.evolving.fesl import FESLS as FESLS
from belated.learners.evolving.ocds import OCDS as OCDS
from belated.learners.evolving.olsf import OLSF as OLSF
from belated.learners.evolving.opid import OPID as OPID
from belated.learners.evolving.sf2el import FROGD as FROGD
from belated.learners.evolving.sf2el import NOGD as NOGD
from belated.learners.evolving.sf2el import SF2EL as SF2EL
from belated.learners.evolving.sf2el import UROGD as UROGD
from belated.learners.evolving.sf2el import FESLVariant as FESLVariant
from belated.learners.foreign.wrapped import Wrapped as Wrapped
