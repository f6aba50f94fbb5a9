# Internal, from onboard to mesh: which parts of which usable pictures a model has looked at.

uint32 width         # of the frames
uint32 height
float64 scale        # pixels of the model's input for one of the frame's
float64[] sizes      # a person's length in pixels of the model's input, ascending
float64[] recall     # at each size; empty if the model doesn't look for people
string assumption    # why the recall is assumed, if it wasn't measured

float64[] stamps_s   # one for each look
uint32[] regions     # four for each: left, top, right and bottom, in the frame's pixels
