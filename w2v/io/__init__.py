"""Reading and writing of paths, URLs, pipes and compressed files."""

from w2v.io.inputs import open_input as open_input
from w2v.io.inputs import read_text as read_text
from w2v.io.inputs import stream_lines as stream_lines
from w2v.io.locations import Location as Location
from w2v.io.locations import get_display_name as get_display_name
from w2v.io.locations import is_remote as is_remote
from w2v.io.outputs import check_outputs as check_outputs
from w2v.io.outputs import open_output as open_output
from w2v.io.outputs import save_results as save_results
from w2v.io.outputs import stage_path as stage_path
from w2v.io.outputs import write_lines as write_lines
lazy from w2v.io.random_access import RandomAccessFile as RandomAccessFile
lazy from w2v.io.remote import read_download as read_download
lazy from w2v.io.table_output import get_table_format as get_table_format
