from .degradation import simulate_degrading_fleet as simulate_degrading_fleet
from .geared_motors import simulate_fleet as simulate_fleet
from .grinders import simulate_grinders as simulate_grinders
from .run_to_failure import simulate_run_to_failure as simulate_run_to_failure
from .saving import save_recordings as save_recordings
from .valves import simulate_valves as simulate_valves
