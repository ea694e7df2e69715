/* The event `wall`: a run's cpu, off-cpu and runnable together, which is all the time that its
 * threads lived. No database stores it. It is added to the profile, and the loader reads its parts'
 * samples and totals in its place. */
#pragma once

#include "formats/profile/profile.h"

/* Gives each run that recorded waits the event, and sets `whole_id` on its parts. It moves the
 * profile's events. */
SP_MUST_CHECK struct sp_error *sp_add_wall_events(struct sp_profile *profile);
