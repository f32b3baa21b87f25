from .data import Channel as Channel
from .data import Recording as Recording
from .diagnoser.diagnoser import Diagnoser as Diagnoser
from .diagnoser.model_file import load as load
from .diagnoser.verdict import Verdict as Verdict
from .errors import FaultsiftError as FaultsiftError
from .evaluation.result import Evaluation as Evaluation
from .io import read as read
from .recipes import Recipe as Recipe
from .recipes import load_recipe as load_recipe
from .recipes import recipe_names as recipe_names
from .workflow.compare import compare as compare
from .workflow.demo import demo as demo
from .workflow.diagnose import diagnose as diagnose
from .workflow.evaluate import evaluate as evaluate
from .workflow.features import extract_features as extract_features
from .workflow.forecast import forecast as forecast
from .workflow.inspect import inspect as inspect
from .workflow.optimizers import compare_optimizers as compare_optimizers
from .workflow.reporting import make_report as make_report
from .workflow.train import train as train
from .workflow.watch import watch as watch

__version__: str
