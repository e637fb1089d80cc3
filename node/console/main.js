// Starts the console.

import { watchCluster } from "./overview.js";
import { offerKeyspaces } from "./query.js";
import { showSchema } from "./schema.js";
import { offerThemes } from "./theme.js";

offerThemes();
watchCluster((keyspaces) => {
  showSchema(keyspaces);
  offerKeyspaces(keyspaces);
});
