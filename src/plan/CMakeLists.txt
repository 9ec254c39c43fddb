edgewise_library(plan
  SOURCES access.cc arena.cc choose.cc constants.cc lower.cc memory.cc pbqp.cc planner.cc
          profile_prices.cc tiles.cc tuner.cc units.cc
  USES edgewise_exec)
