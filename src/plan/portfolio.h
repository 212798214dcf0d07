/* Plans a problem: splits it into independent parts, and gives each the heuristics and then the
 * search, for as long as it is what keeps the arena large. */
#ifndef DN_PLAN_PORTFOLIO_H
#define DN_PLAN_PORTFOLIO_H

#include "plan/search.h"

/* Improves `best`, which may hold no plan yet, and always holds one afterwards. */
dunnage_status dn_plan_portfolio(const dn_plan_problem *problem, dn_plan_goal goal,
                                 dn_effort *effort, dn_plan_best *best);

#endif
