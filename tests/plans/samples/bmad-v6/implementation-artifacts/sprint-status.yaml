project: Library
story_location: "{story_location}"

development_status:
  epic-1: in-progress
  1-1-lend-a-book: done  # in May
  1-2-renew-a-loan: ready-for-dev
  epic-1-retrospective: optional

  epic-2: backlog
  2-1-charge-a-fine: review
  2-2-waive-a-fine: backlog
