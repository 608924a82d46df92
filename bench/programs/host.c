// Usage: host SCRIPT ROUNDS. Runs a Lua script, with ROUNDS as its argument.
#include <stdio.h>
#include <stdlib.h>

#include "lauxlib.h"
#include "lualib.h"

int main(int count, char **arguments) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    if (count == 3 && luaL_loadfile(lua, arguments[1]) == LUA_OK) {
        lua_pushinteger(lua, atoi(arguments[2]));
        if (lua_pcall(lua, 1, 0, 0) == LUA_OK) return 0;
    }
    fprintf(stderr, "%s\n", count == 3 ? lua_tostring(lua, -1) : "usage: host SCRIPT ROUNDS");
    return 1;
}
