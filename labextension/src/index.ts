import { commandsPlugin } from "./commands";
import { highlightPlugin } from "./highlight";
import { launcherPlugin } from "./launcher";
import { recipesPlugin } from "./recipes";

export default [commandsPlugin, highlightPlugin, launcherPlugin, recipesPlugin];
